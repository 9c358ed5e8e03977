"""Sends events to the standard output, webhooks and MQTT."""
