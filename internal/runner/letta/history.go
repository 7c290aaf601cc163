package letta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
	"github.com/wasmhooks/wasmhooks/internal/runner/wire"
	"github.com/wasmhooks/wasmhooks/provider"
	"github.com/wasmhooks/wasmhooks/store"
)

const (
	defaultPage = 50
	maxPage     = 1000
)

// position is the place of one of Letta's messages, several of which may come from a stored one.
type position struct {
	entry int64
	part  int
}

const positionFormat = "message-%d-%d"

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(p.entry, other.entry), cmp.Compare(p.part, other.part))
}

func parsePosition(id string) (p position, err error) {
	if id == "" {
		return p, nil
	}
	if _, err := fmt.Sscanf(id, positionFormat, &p.entry, &p.part); err != nil || p.entry < 1 ||
		fmt.Sprintf(positionFormat, p.entry, p.part) != id {
		return p, fmt.Errorf("%.100q is not a cursor: use an id that list_messages gave", id)
	}
	return p, nil
}

// list answers list_messages. "before" means older and "after" newer, whatever the order.
func (p *Peer) list(request gjson.Result) (wire.Object, error) {
	before, err1 := parsePosition(request.Get("before").Str)
	after, err2 := parsePosition(request.Get("after").Str)
	if err := cmp.Or(err1, err2); err != nil {
		return nil, err
	}
	limit := int(min(cmp.Or(request.Get("limit").Int(), defaultPage), maxPage))
	order := cmp.Or(request.Get("order").Str, "desc")
	if limit < 1 || order != "asc" && order != "desc" {
		return nil, errors.New(`limit must be above zero, and order "asc" or "desc"`)
	}
	page := store.Page{After: max(after.entry-1, 0), NewestFirst: order == "desc", Limit: limit + 1}
	if before.entry > 0 {
		page.Before = before.entry + 1
	}

	messages := []wire.Object{}
	for len(messages) <= limit {
		entries, err := p.Agent.Conversation().History(context.Background(), request.Get("conversation_id").Str, page)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			listed := entryMessages(entry, after, before)
			if page.NewestFirst {
				slices.Reverse(listed)
				page.Before = entry.ID
			} else {
				page.After = entry.ID
			}
			messages = append(messages, listed...)
		}
		if len(entries) < page.Limit {
			break
		}
	}

	answer := wire.Object{"has_more": len(messages) > limit, "next_before": nil}
	messages = messages[:min(limit, len(messages))]
	answer["messages"] = messages
	if len(messages) > 0 && page.NewestFirst {
		answer["next_before"] = messages[len(messages)-1]["id"]
	} else if len(messages) > 0 {
		answer["next_before"] = messages[0]["id"]
	}
	return answer, nil
}

// entryMessages returns those of entry's messages that lie between two positions.
func entryMessages(entry loop.Entry, after, before position) (listed []wire.Object) {
	var messages []wire.Object
	switch {
	case entry.FromHook || len(entry.Parts) == 0:
	case entry.Role == provider.Assistant:
		messages = replyMessages(loop.ReplyOf("", entry.Message))
	case entry.Parts[0].Kind == provider.ToolResult:
		result := entry.Parts[0]
		messages = append(messages, returnMessage("", result.ID, result.Text, result.IsError))
	default:
		messages = append(messages, wire.Object{"message_type": "user_message", "content": entry.Text()})
	}
	for i, message := range messages {
		if at := (position{entry.ID, i}); at.compare(after) > 0 && (before.entry == 0 || at.compare(before) < 0) {
			message["id"], message["date"] = fmt.Sprintf(positionFormat, at.entry, at.part), formatDate(entry.Created)
			listed = append(listed, message)
		}
	}
	return listed
}
