package gvisor

// leaveCPUIDAlone has nothing to do: this architecture has no such instruction.
func leaveCPUIDAlone() error { return nil }
