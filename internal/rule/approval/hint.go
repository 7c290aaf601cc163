package approval

import "fmt"

// ForPerson says how to let a blocked call or prompt through. It is empty without an id.
func ForPerson(id string) string {
	return hint("To let it through once, run `agent allow %s` in a terminal of your own.", id)
}

// ForModel is [ForPerson] for where the model reads it, and the person may too.
func ForModel(id string) string {
	return hint("Only the user can let this through, once, with `agent allow %s` in their own terminal. "+
		"Do not run that yourself. If there is no other way, ask them, and then repeat exactly the same call.", id)
}

// OnServer is [ForModel] for a decision that is in a server's log alone.
func OnServer(id string) string {
	return hint("A person can let this through once, as decision %s in the server's console. "+
		"If there is no other way, ask the user, and then repeat exactly the same call.", id)
}

// WhileWaiting says how to answer an ask.
func WhileWaiting(id string) string {
	return hint("Answer with `agent allow %[1]s` or `agent deny %[1]s` in another terminal, or in `agent ui`.", id)
}

func hint(format, id string) string {
	if id == "" {
		return ""
	}
	return fmt.Sprintf(format, id)
}
