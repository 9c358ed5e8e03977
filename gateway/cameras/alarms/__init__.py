"""What `watch` knows of each room, and the alarms that are open in it."""
