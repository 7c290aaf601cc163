package runner

import (
	"time"

	"github.com/google/uuid"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
)

// denialLog adds the calls that permissions deny to the decision log, where the hooks' own record
// says only that they let the call pass.
type denialLog struct{ app *app.App }

func (l denialLog) Emit(message headless.Message) {
	denied, ok := message.(headless.Denied)
	if !ok {
		return
	}
	event, masker := *denied.Event, l.app.Masker()
	event.Name, event.EventID = records.PermissionDenied, uuid.NewString()
	encoded, err := event.MarshalJSON()
	if err != nil {
		encoded = []byte("{}") // the record still names the tool and the reason
	}
	verdict := abi.Verdict{Decision: abi.Block, Reason: masker.Text(denied.Reason)}
	l.app.Record(&engine.Record{
		Time: time.Now(), EventID: event.EventID, EventName: event.Name,
		SessionID: event.SessionID, ToolName: event.ToolName, Event: masker.HeldJSON(encoded),
		Outcome: abi.Outcome{Verdict: verdict, Hooks: []abi.HookResult{}},
	})
}
