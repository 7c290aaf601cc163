package server

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/store"
)

func (s *Server) listApprovals(r *request) error {
	return r.readLog(func(log *store.Store) error {
		open, err := log.LoggedApprovals(r.ctx, r.tenant.id)
		if err != nil {
			return err
		}
		return r.reply(http.StatusOK, object{"approvals": open})
	})
}

// withDecision runs use on the decision that the path names. An event that this server has judged and a
// machine has reported has two, and the one that waits or has an answer is meant.
func (r *request) withDecision(use func(*store.Entry, store.LoggedApproval) error) error {
	return r.withEntries(func(found []store.Entry) error {
		for i := range found {
			approval, err := r.server.store.ApprovalOf(r.ctx, &found[i])
			if err != nil {
				return err
			}
			if approval.State != "" {
				return use(&found[i], approval)
			}
		}
		none := store.Approval{EventID: found[0].EventID}
		return use(&found[0], store.LoggedApproval{Approval: none, Decision: found[0].ID})
	})
}

func (s *Server) getApproval(r *request) error {
	return r.withDecision(func(_ *store.Entry, approval store.LoggedApproval) error {
		return r.reply(http.StatusOK, approval)
	})
}

// answerRoute stores a person's answer in the name of the request's token.
func (s *Server) answerRoute(decision abi.Decision) func(*request) error {
	return func(r *request) error {
		return r.withDecision(func(entry *store.Entry, _ store.LoggedApproval) error {
			token := tokenInfo(*r.token)
			answer := abi.Answer{Decision: decision, By: cmp.Or(token.Label, "token "+token.ID), Via: store.ViaServer}
			approval, err := s.store.Answer(r.ctx, &entry.Record, answer)
			if errors.Is(err, store.ErrCannotAnswer) {
				return conflict("%v", err)
			} else if err != nil {
				return err
			}
			// The trail outlives the log, so it says whose call this was.
			audit := &r.attempt.entry
			audit.Target = strconv.FormatInt(entry.ID, 10)
			audit.After, _ = plainjson.Marshal(object{ // it holds only text
				"state": approval.State, "event_id": auditText(entry.EventID, nil, maxTargetBytes),
				"tool_name": auditText(entry.ToolName, nil, maxTargetBytes), "user": entry.User, "machine": entry.Machine,
			})
			return r.reply(http.StatusOK, store.LoggedApproval{Approval: approval, Decision: entry.ID})
		})
	}
}
