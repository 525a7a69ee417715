# The functions with which a container stages its own files. 125 is the code
# of a failure that is not the executor's.
fail() {
	echo "$1" >&2
	exit 125
}

# parent PATH makes the directory that holds PATH.
parent() { mkdir -p "${1%/*}/"; }

# copy FROM TO [OPTION] copies a file or a directory, and follows links.
copy() {
	if [ -d "$1" ]; then
		mkdir -p "$2" && cp -RL $3 "$1/." "$2"
	else
		parent "$2" && [ ! -d "$2" ] && cp -L $3 "$1" "$2"
	fi
}

# place DRAFT TO renames a draft. A directory that is there keeps its other files.
place() {
	if [ ! -d "$2" ]; then
		mv -f "$1" "$2"
		return
	fi
	[ -d "$1" ] || return
	for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
		[ ! -e "$entry" ] || place "$entry" "$2/${entry##*/}" || return
	done
}

# pass_on_term makes SIGTERM reach the executor. It comes before the executor's
# start, or a signal just after that would find no trap.
pass_on_term() { trap 'kill $! && wait $!; exit 143' TERM; }

# await waits for the executor.
await() {
	wait $!
	code=$?
	trap 'exit 143' TERM
}
