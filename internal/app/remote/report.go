package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/wasmhooks/wasmhooks/abi"
)

// Receipt is a server's answer to a batch of reports.
type Receipt struct {
	Stored int64 `json:"stored"`
	// Repeated counts those that the log had already.
	Repeated int64     `json:"repeated"`
	Refused  []Refused `json:"refused"`
}

// Refused is a report that a server cannot take.
type Refused struct {
	// Line counts from 1.
	Line  int    `json:"line"`
	Error string `json:"error"`
}

// Report sends decisions, each of which is one line. It is for [engine.Hook] Receive.
func (c *Client) Report(ctx context.Context, batch [][]byte) (refused map[int]string, err error) {
	var receipt Receipt
	status, err := c.do(ctx, http.MethodPost, "/v1/reports", bytes.Join(batch, []byte("\n")), &receipt)
	switch {
	case status == http.StatusRequestEntityTooLarge: // the first is then sent alone
		return nil, err
	case err != nil: // a wrong token, or a server that is too old, can be mended
		return nil, outage{err}
	// Any web server can answer 200, even with JSON.
	case receipt.Stored+receipt.Repeated+int64(len(receipt.Refused)) != int64(len(batch)):
		return nil, outage{c.stranger("a receipt")}
	}
	refused = map[int]string{}
	for _, each := range receipt.Refused {
		refused[each.Line-1] = fmt.Sprintf("the server %s refuses it: %.500q", c.base, each.Error)
	}
	return refused, nil
}

// Question asks a server what a person has said about a call whose block or ask was reported.
type Question struct {
	// Call is the record's. It is keyed by the machine that made it, so no other knows it.
	Call string `json:"call"`
	// EventID is set for an ask that waits so many seconds more. With none left, the wait is over.
	EventID     string `json:"event_id,omitempty"`
	WaitSeconds int64  `json:"wait_seconds,omitempty"`
}

// Reply is the server's to a [Question].
type Reply struct {
	Answer *abi.Answer `json:"answer,omitempty"`
}

// Ask returns nil if nobody has answered.
func (c *Client) Ask(ctx context.Context, question Question) (*abi.Answer, error) {
	body, _ := json.Marshal(question) // it always encodes
	var reply Reply
	if _, err := c.do(ctx, http.MethodPost, "/v1/reports/answer", body, &reply); err != nil {
		return nil, err
	}
	return reply.Answer, nil
}

// As returns a client of the same server, and with the same connections, that has another token.
func (c *Client) As(token string) *Client { return &Client{base: c.base, token: token, http: c.http} }
