#!/bin/sh
# Gives Mosquitto the user `watch`, and leaves the password where the watcher reads it. It is
# MQTT_PASSWORD, or else one that is made at the first start.
set -eu
cd /login
umask 077

[ -s made ] || od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >made
password=${MQTT_PASSWORD:-$(cat made)}

rm -f passwords
printf 'watch:%s\n' "$password" >passwords
mosquitto_passwd -U passwords # hashes it, without showing it in `ps`
chown mosquitto:mosquitto passwords

quoted=$(printf %s "$password" | sed 's/["\\]/\\&/g')
printf 'machine mosquitto login watch password "%s"\n' "$quoted" >netrc
chown 10001 netrc

exec env -i "$(command -v mosquitto)" -c /mosquitto/config/mosquitto.conf
