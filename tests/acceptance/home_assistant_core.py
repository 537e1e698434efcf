"""Run by home_assistant.py under Home Assistant's own Python: its core, MQTT and automations, and nothing else.

It keeps FOLDER/seen.json up to date with the entities' states and events, the notifications and the log's warnings.
"""

import asyncio
import json
import logging
import signal
import sys
from pathlib import Path

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.auth import auth_manager_from_config
from homeassistant.setup import async_setup_component


async def main(folder):
    given = json.loads((folder / "given.json").read_text())
    notifications, warnings, stop = [], [], asyncio.Event()
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: warnings.append(f"{record.name}: {record.getMessage()}")
    logging.basicConfig(level=logging.WARNING)
    logging.getLogger().addHandler(handler)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)

    hass = core.HomeAssistant(str(folder))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth_manager_from_config(hass, [], [])
    hass.services.async_register("notify", "phone", lambda call: notifications.append(dict(call.data)))
    for domain in ("homeassistant", "http", "mqtt"):
        assert await async_setup_component(hass, domain, given["config"]), domain
    if not hass.config_entries.async_entries("mqtt"):
        blank = {"options": {}, "unique_id": None, "discovery_keys": {}, "subentries_data": None}
        entry = config_entries.ConfigEntry(
            domain="mqtt", title="MQTT", source="user", version=2, minor_version=1, data=given["mqtt"], **blank
        )
        await hass.config_entries.async_add(entry)
        assert entry.state is config_entries.ConfigEntryState.LOADED
    assert await async_setup_component(hass, "automation", given["config"])
    fired = []

    @core.callback
    def note(change):
        old, new = change.data["old_state"], change.data["new_state"]
        if old and new and new.attributes.get("event_type") and new.state not in (old.state, "unavailable"):
            fired.append(f"{new.entity_id} {new.attributes['event_type']}")

    hass.bus.async_listen("state_changed", note)
    await hass.async_start()
    while not stop.is_set():
        states = {state.entity_id: {"state": state.state, **state.attributes} for state in hass.states.async_all()}
        seen = {"states": states, "notifications": notifications, "fired": fired, "warnings": warnings}
        (folder / "seen.new").write_text(json.dumps(seen, default=str))
        (folder / "seen.new").replace(folder / "seen.json")
        await asyncio.sleep(0.2)
    await hass.async_stop()


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
