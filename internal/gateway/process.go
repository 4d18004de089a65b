package gateway

func (g *Gateway) mountProcesses() {}
