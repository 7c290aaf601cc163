package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
)

// asker puts questions on stderr, and reads the answers from stdin.
type asker struct {
	cmd     *cobra.Command
	answers *bufio.Reader
}

func newAsker(cmd *cobra.Command) asker { return asker{cmd, bufio.NewReader(cmd.InOrStdin())} }

func stdinIsTerminal() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

func (a asker) ask(format string, args ...any) string {
	a.cmd.PrintErr(termtext.Line(fmt.Sprintf(format, args...)))
	line, _ := a.answers.ReadString('\n')
	return strings.TrimSpace(line)
}

// confirm returns an error that starts with refusal, unless the answer is y or yes.
func (a asker) confirm(question, refusal string) error {
	answer := strings.ToLower(a.ask("%s [y/N] ", question))
	if !stdinIsTerminal() {
		a.cmd.PrintErrln()
	}
	switch {
	case answer == "y" || answer == "yes":
		return nil
	case answer == "" && !stdinIsTerminal():
		return usageError(errors.New(refusal + ", because nobody answered: pass --yes to accept what is shown"))
	}
	return errors.New(refusal)
}
