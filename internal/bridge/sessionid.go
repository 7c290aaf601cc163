package bridge

// Session names the request's session among those of all hosts.
func (r *Request) Session() string { return r.key("session") }
