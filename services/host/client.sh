#!/bin/sh
# Stands before psql and redis-cli. In a store's own container, it signs the server's user in as the one on call.
program=${0##*/}
for login in /stack/run/*/"$program.sh"; do
    [ -r "$login" ] && . "$login"
done
exec "/usr/local/servers/bin/$program" "$@"
