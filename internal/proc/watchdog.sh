# dagrun watchdog: kills the running commands of a runner that has died.
# Stdin ends when the runner does. Descriptor 3 is its table, in lines of "MARK PID SECONDS".
trap '' HUP INT QUIT TERM
read -r _

leaders=' ' marks=
while read -r mark pid _; do
	[ -n "$mark" ] && marks="$marks -e DAGRUN_PROCESS_MARK=$mark"
	[ -n "$pid" ] && leaders="$leaders$pid "
done <&3
[ -n "$marks" ] || exit 0

# Prints "PID PARENT SESSION" for each process. Where ps must do, the group stands in for the session.
processes() {
	[ -r /proc/self/stat ] || { ps -A -o pid= -o ppid= -o pgid=; return; }
	for file in /proc/[0-9]*/stat; do
		read -r line <"$file" || continue
		set -f
		set -- ${line##*) }
		set +f
		echo "${line%% *} $2 $4"
	done
}

# Prints the processes that belong to a command, some of them twice.
members() {
	grep -lsF $marks /proc/[0-9]*/environ | while IFS=/ read -r _ _ pid _; do echo "$pid"; done
	processes | while read -r pid parent session; do
		case "$leaders$found" in *" $pid "* | *" $parent "* | *" $session "*) echo "$pid" ;; esac
	done
}

# Stopping them first keeps parents alive to lead to their children, and stops new ones coming.
found=' ' rounds=0
while [ $((rounds += 1)) -le 100 ]; do
	before=$found
	for pid in $(members); do
		case $found in *" $pid "*) continue ;; esac
		kill -s STOP "$pid"
		found="$found$pid "
	done
	[ "$found" = "$before" ] && break
done
kill -s KILL $found
