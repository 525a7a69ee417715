package manage

import (
	"encoding/json"
	"net/http"

	"github.com/lsf-dispatch/lsf-dispatch/internal/capacity"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
)

const (
	supplyPath = apiRoot + "/supply"
	// maxSupplyBytes is ten times what an outlook for every group comes to.
	maxSupplyBytes = 4 << 20
)

func (s *Server) scalable() (capacity.Dispatcher, error) {
	if d, ok := s.opts.Dispatcher.(capacity.Dispatcher); ok {
		return d, nil
	}
	return nil, errorf(CauseNotFound, "this dispatcher does not work with a scaler")
}

func (s *Server) demand(w http.ResponseWriter, _ *http.Request) error {
	d, err := s.scalable()
	if err != nil {
		return err
	}
	demand, err := d.Demand()
	return httpapi.Reply(w, demand, err)
}

// supply is not logged as an action, since a scaler reports every few seconds.
func (s *Server) supply(w http.ResponseWriter, r *http.Request) error {
	d, err := s.scalable()
	if err != nil {
		return err
	}
	var report capacity.Supply
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxSupplyBytes)).Decode(&report); err != nil {
		return errorf(CauseBadRequest, "cannot read the report, which is JSON of up to %d MiB: %v", maxSupplyBytes>>20, err)
	}
	if err := d.SetSupply(report); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
