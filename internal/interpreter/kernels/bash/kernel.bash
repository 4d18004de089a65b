# The start-up file of an interactive bash that serves as a kernel. It reports
# the start and the end of each cell as Jupyter messages.

# Descriptor 3 is left for cells to use.
exec {__hutch_messages}>&3 3>&-
set +o history +o histexpand +o monitor
unset HISTFILE MAILCHECK
__hutch_cell=0
__hutch_count=0

__hutch_publish() {
	builtin printf '{"parent":"%s","msg_type":"%s","content":{%s}}\n' "$__hutch_cell" "$1" "$2" >&"$__hutch_messages"
}

__hutch_begin() {
	__hutch_cell=$1
	[[ $2 == true ]] || ((++__hutch_count))
	__hutch_publish execute_input "\"execution_count\":$__hutch_count"
}

__hutch_end() {
	local status=$?
	PS0='' PS1='' PS2=''
	if ((status && __hutch_cell)); then
		__hutch_publish error "\"ename\":\"ExitStatus\",\"evalue\":\"$status\",\"traceback\":[\"exit status $status\"]"
	fi
	__hutch_publish status '"execution_state":"idle"'
}

# It runs before each prompt, so after an interrupt too. An assignment to
# PROMPT_COMMAND by a cell changes only the first element.
PROMPT_COMMAND=('' '{ __hutch_end; } 2>/dev/null')
