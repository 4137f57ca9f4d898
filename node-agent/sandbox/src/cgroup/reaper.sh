#!/bin/sh
# Usage: reaper PREFIX [PARENT]...
# Kills and thaws the cgroups at PREFIX-*, and removes each PARENT with its children.
trap '' HUP INT TERM

# This returns when the agent's end of the pipe closes, however it died.
read -r _

for cgroup in "$1"-*; do
    (while read -r pid; do kill -KILL "$pid"; done) <"$cgroup/cgroup.procs"
    [ -e "$cgroup/freezer.state" ] && echo THAWED >"$cgroup/freezer.state"
done
shift

tries=100
for parent; do
    while [ -e "$parent" ] && ! rmdir "$parent"/*/ "$parent"; do
        [ -e "$parent" ] || break
        [ $((tries -= 1)) -gt 0 ] || exit
        sleep 0.05
    done
done
