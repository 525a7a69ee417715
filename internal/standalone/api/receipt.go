package api

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// writeReceipt answers a submit. It sends the ids one by one, since encoding a
// million at once would take more memory than all the rest of the service.
func writeReceipt(w http.ResponseWriter, receipt task.Receipt) error {
	const listBegins = `"ids":[`
	ids := receipt.IDs
	receipt.IDs = []string{}
	withoutIDs, err := json.Marshal(receipt)
	if err != nil {
		return fmt.Errorf("cannot encode the reply: %w", err)
	}
	before, after, _ := bytes.Cut(withoutIDs, []byte(listBegins))

	httpapi.SetType(w, "application/json")
	if !receipt.Repeat {
		w.WriteHeader(http.StatusCreated)
	}
	out, comma := bufio.NewWriter(w), ""
	fmt.Fprintf(out, "%s%s", before, listBegins)
	for _, id := range ids {
		fmt.Fprintf(out, "%s%q", comma, id) // An id has nothing to escape.
		comma = ","
	}
	fmt.Fprintf(out, "%s\n", after)
	_ = out.Flush() // Only a client that has left can miss it.
	return nil
}
