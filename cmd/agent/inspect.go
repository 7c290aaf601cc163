package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/hooks"
	"github.com/wasmhooks/wasmhooks/internal/app/registry"
	"github.com/wasmhooks/wasmhooks/internal/author"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

const plainHTTPHelp = "allow http:// URLs and registries without TLS"

func newInspectCommand() *cobra.Command {
	var network registry.Network
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "inspect [SOURCE]",
		Short: "Show what a module or a bundle holds, and the grants that it wants",
		Long: "SOURCE is a .wasm file, a built hook's folder, an https URL, an oci:// reference or builtin:NAME.\n" +
			"None of the module's code runs. A .ts or .js file is built, which runs it in the sandbox.\n" +
			"For a bundle it shows the files, the settings and each hook with its grants.",
		Example: `  agent inspect no-force-push.wasm
  agent inspect builtin:guard --json`,
		Args: usageArgs(cobra.MaximumNArgs(1)), ValidArgsFunction: completeSource,
		RunE: func(cmd *cobra.Command, args []string) error {
			source := append(args, ".")[0]
			module, err := fetchModule(cmd, network, source)
			if errors.Is(err, registry.ErrBundle) {
				return inspectBundle(cmd, network, source, asJSON)
			}
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), module.ModuleInfo)
			}
			var out facts
			out.module(module)
			for _, manifest := range module.Manifests {
				out.about(manifest)
				out.add("events", strings.Join(manifest.Events, ", "))
				out.add("matcher", manifest.Matcher)
				out.add("mode", string(cmp.Or(manifest.Mode, abi.Enforce)))
				out.add("contract", string(manifest.Contract))
				if manifest.WarmUp != nil {
					out.add("warm_up", fmt.Sprint(*manifest.WarmUp))
				}
				out.add("config", author.DescribeSettings(manifest)...)
				out.addOrNothing("wants", author.DescribeWanted(manifest.Grants))
			}
			if len(module.Manifests) == 0 {
				out.add("manifest", "none")
			}
			_, err = io.WriteString(cmd.OutOrStdout(), out.String())
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with the imports and the whole manifest")
	cmd.Flags().BoolVar(&network.PlainHTTP, "plain-http", false, plainHTTPHelp)
	return cmd
}

// completeSource offers the builtins, and leaves the shell to offer files when none fits.
func completeSource(_ *cobra.Command, _ []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
	for _, name := range hooks.Names() {
		if source := config.BuiltinPrefix + name; len(typed) > 1 && strings.HasPrefix(source, typed) {
			offers = append(offers, source)
		}
	}
	return offers, cobra.ShellCompDirectiveDefault
}

// fetchModule counts a bad local source as bad usage, and a failed transfer as a failure.
func fetchModule(cmd *cobra.Command, network registry.Network, source string) (*author.Module, error) {
	if author.IsSource(source) || author.IsSourceFolder(source) {
		ctx, stop := untilInterrupted(cmd)
		defer stop()
		return buildHook(ctx, cmd, source)
	}
	defer showWait(cmd, "Fetching the module")()
	module, err := author.Fetch(cmd.Context(), network, source)
	if errors.Is(err, registry.ErrBundle) {
		return nil, err // its source has parsed, and so is printable
	}
	if err != nil && !strings.Contains(source, "://") {
		return nil, usageError(printable(err))
	}
	return module, printable(err)
}

// printable is for errors that may quote a module or a server.
func printable(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(termtext.Line(clip.Brief(mask.Masker{}.Text(err.Error()), 2000)))
}

func sizeOf(module *author.Module) string { return byteSize(int64(module.Size)) }

// facts is a table of labelled values. A value stays on its own line, so that a module's words
// cannot pose as ours.
type facts struct{ strings.Builder }

func (f *facts) add(label string, values ...string) {
	for _, value := range values {
		if value != "" {
			fmt.Fprintf(&f.Builder, "%-12s %s\n", label, termtext.Line(value))
			label = ""
		}
	}
}

func (f *facts) addOrNothing(label string, values []string) {
	if len(values) == 0 {
		values = []string{"nothing"}
	}
	f.add(label, values...)
}

func (f *facts) module(module *author.Module) {
	f.add("module", module.Source)
	f.add("kind", module.Kind)
	f.add("size", sizeOf(module))
	f.add("sha256", module.Digest)
}

// about bounds the manifest's prose, and squeezes the spaces that could wrap it into a false line.
func (f *facts) about(manifest abi.Manifest) {
	f.add("name", clip.Line(manifest.Name, 300))
	f.add("version", clip.Line(manifest.Version, 300))
	f.add("description", clip.Line(manifest.Description, 300))
}

func newSchemaCommand() *cobra.Command {
	names := append(author.SchemaNames(), "typescript")
	for _, spec := range abi.Events() {
		names = append(names, string(spec.Name))
	}
	return &cobra.Command{
		Use:   "schema NAME",
		Short: "Print the JSON Schema of events, verdicts or configuration",
		Long: `NAME is one of:
  event      any event; an event's name, such as PreToolUse, gives that one
  verdict    a hook's answer
  outcome    the combined answer, as agent eval prints it
  config     agent.toml
  manifest   hook.toml
  cases      a file for agent test
  typescript the types of the module "wasmhooks", for a .d.ts file`,
		Example: `  agent schema PreToolUse
  agent schema config > agent.schema.json`,
		ValidArgs: names,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				choices := strings.Join(author.SchemaNames(), ", ")
				return usageError(fmt.Errorf("name one schema: %s, or an event", choices))
			}
			if strings.EqualFold(args[0], "typescript") {
				_, err := cmd.OutOrStdout().Write(author.TypeScriptTypes())
				return err
			}
			schema, err := author.Schema(args[0])
			if err != nil {
				return usageError(err)
			}
			return printJSON(cmd.OutOrStdout(), schema)
		},
	}
}
