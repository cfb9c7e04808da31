# What the tasks of random plans are made of. Bash loads this file through BASH_ENV, so dagrun sees neither
# these functions nor the control folder, through which the test watches tasks, fails them and holds them.

control=${BASH_ENV%/*}

trace() { echo "$*" >>"$control/trace"; }

# point NAME PHASE is where the test can hold a script, or make it fail.
point() {
	if [[ -e $control/hold.$1.$2 ]]; then
		echo held >"$control/held"
		read -r _ <"$control/release"
	fi
	if [[ -e $control/fail.$1.$2 ]]; then
		trace fail "$1" "$2"
		return 1
	fi
}

# begin NAME REVISION [RECEIPT] starts an action and its value.
begin() {
	name=$1 value="$1@$2(" receipt=${3-}
	trace start "$name" "${receipt#../}"
	point "$name" start || exit 1
}

mix() { value+="$1,"; }

# mix_files takes only the first word of each file, so an edit can change an input and leave the result as it is.
mix_files() {
	local file word remark
	for file; do
		read -r word remark <"$file" || exit 1
		if [[ $remark == "breaks-${name%%.*}" ]]; then
			trace fail "$name" source
			echo "$file:1: error: $remark" >&2
			exit 1
		fi
		mix "$word"
	done
}

# mix_unnamed reads a variable as a compiler does, with no $NAME in the script.
mix_unnamed() { mix "${!1-unset}"; }

# authorize accepts only the current secret, and prints it carelessly.
authorize() {
	read -r generation <"$control/generation"
	echo "using $1" >&2
	[[ $1 == *Zq7LEAK${generation}x* ]] || exit 1
}

mix_secret() {
	authorize "$1"
	mix "key#$generation"
}

# issue SUFFIX prints the current secret, on stderr too.
issue() {
	read -r generation <"$control/generation"
	echo "Zq7LEAK${generation}x$1"
	echo "issued Zq7LEAK${generation}x$1" >&2
}

# finish [PRODUCT] writes the value. A failure at this point leaves a broken product behind.
finish() {
	local file
	value+=")"
	for file in "$@" $receipt; do
		echo "$value" >"$file"
		trace wrote "$name" "${file#../}"
	done
	if ! point "$name" end; then
		for file; do echo broken >"$file"; done
		exit 1
	fi
	trace done "$name" "$value"
}

# switched_on NAME is a "when" that asks the outside world. was_on NAME gives its latest answer to a dependent.
switched_on() {
	local answer=on
	if [[ -e $control/off.$1 ]]; then answer=off; fi
	echo $answer >"$control/answer.$1"
	trace when "$1" $answer
	[[ $answer == on ]]
}

was_on() {
	local answer
	read -r answer <"$control/answer.$1"
	[[ $answer == on ]]
}

# verify NAME FILE is a "check".
verify() {
	point "$1" check || exit 1
	if [[ ! -s $2 ]]; then
		trace fail "$1" check
		exit 1
	fi
}

# retract PHASE NAME RECEIPT FILE... is an "undo" or a "cleanup".
retract() {
	point "$2" "$1" || exit 1
	trace "$1" "$2" "${3#../}"
	rm -f "${@:3}"
}

# serve [PRODUCT] keeps a service up for its run. What was built inside its product is gone when it starts, and when it stops.
serve() {
	up=$control/up.$name.$DAGRUN_RUN_ID product=${1-}
	if [[ $product ]]; then rm -f "$product"+*; fi
	trap 'rm -f "$up" ${product:+"$product" "$product"+*}; exit' TERM
	sleep 600 &
	echo $$ >"$up"
	wait
}

is_up() { [[ -s $control/up.$1.$DAGRUN_RUN_ID ]]; }

# use_service NAME PHASE SERVICE notes whether a service is up for a script. If the test asks, it makes the service die.
use_service() {
	local up=$control/up.$3.$DAGRUN_RUN_ID pid
	if ! is_up "$3"; then
		trace unserved "$1" "$2:$3"
	elif [[ $2 == run && -e $control/fail.$1.service ]]; then
		trace fail "$1" service
		read -r pid <"$up"
		rm "$up"
		kill -KILL "$pid"
		sleep 600
	else
		trace served "$1"
	fi
}

# A repair's sandbox has a home of its own. What runs there leaves no trace, and can fail only on a flaw in a source.
if [[ $HOME != "${control%/*}/home" ]]; then
	trace() { :; }
	authorize() { :; }
	finish() { :; }
	verify() { :; }
	switched_on() { [[ ! -e $control/off.$1 ]]; }
	mix_products() { :; }
else
	mix_products() { mix_files "$@"; }
fi
