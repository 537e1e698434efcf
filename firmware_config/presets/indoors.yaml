# In a room most events are its people's own doing, so fewer of them notify.
review: automatic
enrol_s: 86400
notify_per_day: 5
# With a tagger, smoke alarms and breaking glass notify, whatever is left of `notify_per_day`.
# Soundpost is not a certified safety device. It can miss them, and replaces no smoke detector or burglar alarm.
tagger:
  notify_alarms: true
