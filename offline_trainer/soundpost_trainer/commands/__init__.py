"""The trainer's commands, which join `soundpost` through an entry point."""

from soundpost.commands import Command, Group

COMMANDS = {
    name: Command(f"soundpost_trainer.commands.{name}", group, summary, "trainer")
    for name, group, summary in (
        ("demo", Group.EVERYDAY, "Run the whole loop on synthesised audio."),
        ("hub", Group.EVERYDAY, "Run what sensors report to: broker, trainer and console."),
        ("provision", Group.EVERYDAY, "Make a sensor of a freshly flashed SD card."),
        ("fleet", Group.EVERYDAY, "See and manage the sensors, and set up notifications."),
        ("publish", Group.EVERYDAY, "Offer a model or a tagger to a sensor."),
        ("train", Group.RECORDINGS, "Train a model on recordings."),
        ("evaluate", Group.RECORDINGS, "Score a model against labels."),
        ("adapt", Group.RECORDINGS, "Merge the drift in recordings into a model."),
        ("serve", Group.PARTS, "Run the trainer and its console, on any broker."),
        ("broker", Group.PARTS, "Set up Mosquitto with TLS, accounts and the ACL."),
        ("prequential", Group.EXPERIMENTS, "Test, then train, on a stream of scenes."),
        ("compare", Group.EXPERIMENTS, "Compare drift detectors and adaptors on scene streams."),
    )
}
