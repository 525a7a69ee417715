package api

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

type ReceiptSuite struct{}

var _ = check.Suite(&ReceiptSuite{})

func (*ReceiptSuite) TestItIsSentAsIfEncodedAtOnce(c *check.C) {
	for _, row := range []struct {
		receipt task.Receipt
		status  int
	}{
		{task.Receipt{Batch: 1, IDs: []string{"a-1"}}, http.StatusCreated},
		{task.Receipt{Batch: 2, IDs: []string{"a-1", "b-1", "c-1"}, Repeat: true}, http.StatusOK},
		{task.Receipt{IDs: []string{}, Change: &task.RunChange{}}, http.StatusCreated},
	} {
		reply := httptest.NewRecorder()
		c.Assert(writeReceipt(reply, row.receipt), check.IsNil)
		whole, err := json.Marshal(row.receipt)
		c.Assert(err, check.IsNil)
		c.Check(reply.Body.String(), check.Equals, string(whole)+"\n")
		c.Check(reply.Code, check.Equals, row.status)
		c.Check(reply.Header().Get("Content-Type"), check.Equals, "application/json")
	}
}
