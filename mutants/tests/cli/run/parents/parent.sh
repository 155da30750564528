#!/bin/sh
# A parent on named pipes. Its arguments are steps: see ../plans.rs.

trap '' PIPE
awaited=
for step; do
    verb=${step%%:*}
    text=${step#"$verb"}
    text=${text#:}
    case $verb in
    spawn)
        exec 3>&- 4<&- 5<&-
        rm -f in out err
        mkfifo in out err
        "$MISFIRE_FIXTURE" ${text:+"$text"} <in >out 2>err &
        child=$!
        exec 3>in 4<out 5<err
        ;;
    send) printf '%s\n' "$text" >&3 2>/dev/null || echo EPIPE ;;
    line) IFS= read -r line <&4 && printf '%s\n' "$line" ;;
    close) exec 3>&- ;;
    signal) kill -s "$text" "$child" ;;
    await)
        awaited="$awaited $text"
        times=$(echo "$awaited" | tr ' ' '\n' | grep -cx "$text")
        until [ "$(grep -c "\"event\":\"$text\"" "$MISFIRE_JOURNAL")" -ge "$times" ]; do
            sleep 0.02
        done
        ;;
    drain)
        cat <&5 >&2 &
        cat <&4
        wait $!
        ;;
    wait)
        wait "$child" 2>/dev/null
        echo "status $?"
        ;;
    *) exit 2 ;;
    esac
done
exit 0
