package manage

// What the tests of package manage_test need from inside.
const (
	MaxRequests   = maxRequests
	HistoryLength = historyLength
)

var (
	HTTPStatus   = httpStatus
	LastBytes    = lastBytes
	ParseFilter  = parseFilter
	EncodeFilter = encodeFilter
)

// Routes returns the method and path of everything on the router.
func (s *Server) Routes() (routes [][2]string) {
	for _, rt := range s.routes() {
		routes = append(routes, [2]string{rt.method, rt.path})
	}
	return routes
}

func (s *Server) SamplesKept() int {
	s.history.mu.Lock()
	defer s.history.mu.Unlock()
	return len(s.history.samples)
}
