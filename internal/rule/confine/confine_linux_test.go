package confine

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestACommandWritesOnlyWhereItMay(t *testing.T) {
	onEachMachine(t, func(w *world) {
		w.allows(`mkdir -p a/b; echo x > a/b/f; mv a/b/f g; chmod +x g; ln -s g h; rm -r a main.c; cat ~/notes; ls ~ /
			echo x > "$(mktemp)"; echo x > ~/.cache/go-build/new; echo x > /dev/null; head -c1 /dev/urandom
			echo x > /dev/stderr; probe terminal -`)
		w.refuses("echo x > ~/.bashrc", "rm ~/notes", "mv ~/notes .", "ln ~/notes mine", "mkdir ~/.cache/new",
			"ln -s ~/notes link; echo x > link", "probe truncate ~/notes", "probe open-truncating ~/notes",
			"echo x >> ~/.config/wasmhooks/agent.toml", "mknod disk b 7 0")
		assert.Contains(w, w.refuses("echo x > ../../other/new"), fmt.Sprintf("write = [%q]", w.root+"/other"))
		notes, _ := os.ReadFile(w.home + "/notes")
		assert.Equal(w, "secret", string(notes))

		w.Write = []string{w.root + "/other"}
		w.allows("echo x > ../../other/new")
		if w.landlock == 1 && !w.namespaces {
			assert.Contains(w, w.gaps(), "rename a file into another folder")
		} else {
			w.allows("mkdir d; : > d/moved; probe rename d/moved")
			assert.Equal(w, "[]", w.gaps())
		}
	})
}

func TestACommandSetsAttributesOnlyWhereItMayWrite(t *testing.T) {
	onEachMachine(t, func(w *world) {
		before, err := os.Stat(w.home + "/notes")
		require.NoError(w, err)
		w.allows(`is() { test "$(stat -c "$1" "$2")" = "$3"; }
			chmod 751 main.c; is %a main.c 751; probe fchmod main.c; is %a main.c 640
			touch -d @7 main.c; is %Y main.c 7; touch main.c; test "$(stat -c %Y main.c)" != 7
			ln -s ~/notes link; touch -h -d @9 link; is %Y link 9; chown -h "$(id -u)" link
			mkdir -p d/e; cp -p main.c link d/e; cp -a link d; chmod -R g+w d; tar cf t d; rm -r d; tar xpf t
			is %a d/e/main.c 660; (cd d; chmod 700 ../d/e); is %a d/e 700; chmod 600 /dev/fd/3 3< t; is %a t 600
			exec 4> gone; rm gone; chmod 600 /proc/self/fd/4; chmod 700 "$(mktemp)"
			: > notes; probe chmod-racing ../notes`)
		if unix.Setxattr(w.Project+"/t", "user.label", nil, 0) == nil {
			w.allows("probe label main.c; probe labelled main.c")
		}
		assert.Contains(w, w.refuses("chmod 600 absent"), "No such file")
		w.refuses("chmod 644 ~/.ssh/id_ed25519", "chmod 0 ~/.config/wasmhooks/agent.toml", "chmod 644 link",
			"touch -c ~/notes", `chown "$(id -u)" ~/notes`, "probe fchmod ~/notes", "probe label ~/notes",
			"chmod 644 /dev/fd/3 3< ~/notes", "probe chmod-unseen ~/notes")
		assert.Contains(w, w.refuses("chmod 644 ~/notes"), `write = ["~/notes"]`)
		after, err := os.Stat(w.home + "/notes")
		require.NoError(w, err)
		assert.Equal(w, before.Mode(), after.Mode())
		assert.Equal(w, before.ModTime(), after.ModTime())
	})
}

func TestACommandReadsNoCredentialsAndNoneOfOurData(t *testing.T) {
	onEachMachine(t, func(w *world) {
		w.write("home/dotfiles/aws/credentials", "home/dotfiles/key", "home/dotfiles/vimrc", "home/.config/git/config")
		w.link("home/dotfiles/aws", "home/.aws")
		w.link("home/dotfiles/key", "home/.ssh/id_rsa")
		require.NoError(w, os.Symlink(os.DevNull, w.home+"/.bash_history"))
		require.NoError(w, os.WriteFile(w.home+"/.npmrc", []byte("registry=x\n//x/:_authToken=${T}\n"), 0o600))
		w.allows("cat ~/dotfiles/vimrc ~/.config/git/config ~/.npmrc /dev/null")
		w.write("home/new")
		w.allows("cat ~/new")
		w.write("home/.config/gh/hosts.yml") // it appears during the run
		require.NoError(w, os.WriteFile(w.home+"/.npmrc", []byte("//x/:_authToken=abc\n"), 0o600))
		w.refuses("cat ~/.local/share/wasmhooks/agent.db", "cat ~/.aws/credentials", "cat ~/dotfiles/aws/credentials",
			"cat ~/dotfiles/key", "cat ~/.config/gh/hosts.yml", "cat ~/.npmrc", "ln ~/.ssh/id_ed25519 key",
			"cat /proc/$PPID/root$HOME/.ssh/id_ed25519",
			`unshare -Urm sh -c 'umount ~/.ssh; cat ~/.ssh/id_ed25519'`)
		assert.Contains(w, w.refuses("cat ~/.ssh/id_ed25519"), `read = ["~/.ssh"] under [sandbox]`)

		w.Write = []string{"/"}
		w.allows("echo x > $ROOT/other/new; echo x > ~/notes; probe terminal -")
		w.refuses("cat ~/.ssh/id_ed25519")

		w.Write = nil
		w.Read = []string{w.home + "/.ssh/id_ed25519", w.home + "/.config/gh"}
		w.allows("cat ~/.ssh/id_ed25519 ~/.config/gh/hosts.yml")
		w.refuses("echo x > ~/.ssh/id_ed25519", "echo x > ~/.config/gh/new", "cat ~/.ssh/id_rsa")
	})
}

func TestACommandKeepsOutOfWhatIsHiddenInItsProject(t *testing.T) {
	onEachMachine(t, func(w *world) {
		w.write("home/project/.env", "home/project/deploy/keys/prod", "home/project/src/a.c")
		w.Hide = []string{w.Project + "/.env", w.Project + "/deploy/keys", w.Project + "/absent"}
		w.allows("cat main.c; echo x > main.c; echo x > new; echo x > src/b.c; cat src/b.c; rm src/a.c", "cat new")
		w.refuses("cat deploy/keys/prod", "mv .env moved", "mv deploy moved", "mv deploy/keys src",
			"ln deploy/keys/prod copy", "ln .env twin; cat twin", "cat twin")
		assert.Contains(w, w.refuses("cat .env"), "taking it out of hide")

		w.allows("mkdir -p out/a; echo x > out/a/f; echo y >> out/a/f", "test $(wc -c < out/a/f) = 4",
			"(umask 077; touch private); test $(stat -c %a private) = 600", "tar cf all.tar main.c; test -s all.tar",
			"for i in 1 2 3 4 5 6 7 8; do (set -C; echo x > part$i) & done; wait; test -s part8")
		w.refuses("echo x > .env", "echo x >> .env", "cp main.c .env", "probe truncate .env", "ln -s .env link; : > link",
			"ln .env src/twin; : > src/twin", "echo x > deploy/keys/prod", "cd deploy; echo x > keys/new",
			"ln -s ../notes outside; echo x > outside", "ln -s ../made dangling; echo x > dangling")
		for _, name := range []string{".env", "deploy/keys/prod", "../notes"} {
			kept, err := os.ReadFile(w.Project + "/" + name)
			require.NoError(w, err)
			assert.Equal(w, "secret", string(kept), name)
		}
		assert.NoFileExists(w, w.Project+"/deploy/keys/new")
		// With no output, it is the confined thread of this process that opens /dev/null to write.
		assert.NoError(w, w.Plan(w.env).Run(exec.CommandContext(w.Context(), "/bin/true")))
		assert.Equal(w, !w.namespaces, strings.Contains(w.gaps(), "limits what commands can do"))
	})
}

func TestACommandInTheHomeFolderStillHasNoCredentials(t *testing.T) {
	onEachMachine(t, func(w *world) {
		w.Project = w.home
		w.write("home/dotfiles/aws/credentials")
		w.link("home/dotfiles/aws", "home/.aws")
		w.allows("echo x > notes; echo x > project/new; cat project/new")
		w.refuses("cat .ssh/id_ed25519", "echo x > .ssh/authorized_keys", "echo x > .config/wasmhooks/agent.toml",
			"mkdir -p .cache/wasmhooks; echo x > .cache/wasmhooks/code", "mv .local elsewhere", "rm .aws", "rm -r .ssh")
	})
}

func TestACommandSeesItsOwnProjectAmongHiddenOnes(t *testing.T) {
	onEachMachine(t, func(w *world) {
		w.write("bots/a/notes", "bots/b/notes")
		w.Project, w.Hide = w.root+"/bots/a", []string{w.root + "/bots", w.home}
		w.allows("cat notes; echo x > new; cat new; pwd -P")
		w.refuses("cat ../b/notes", "echo x > ../new", "cat ~/.cache/go-build/README")
	})
}

func TestACommandAndAHomeInTheTemporaryFolder(t *testing.T) {
	onEachMachine(t, func(w *world) {
		w.write("tmp/scratch/agent/agent.db", "tmp/scratch/agent/.gitconfig", "tmp/scratch/key")
		w.env = append(w.env, "AGENT_HOME="+w.root+"/tmp/scratch/agent")
		w.env = append(w.env, "XDG_CACHE_HOME="+w.root+"/tmp/unmade")
		gaps := w.gaps()
		w.allows(`echo x > $ROOT/tmp/new; cat $ROOT/tmp/new`)
		assert.Equal(w, gaps, w.gaps(), "a run would tell of both")
		w.refuses("cat ~/.local/share/wasmhooks/agent.db")
		if !w.namespaces {
			assert.Contains(w, w.gaps(), "commands can read and change "+w.root+"/tmp/scratch/agent")
			w.Hide = []string{w.root + "/tmp/scratch/key"}
			w.allows(`f=$(mktemp); echo x > $f; cat $f; rm $f`)
			w.refuses("cat $ROOT/tmp/scratch/key")
			return
		}
		w.refuses("cat $AGENT_HOME/agent.db", "mv $TMPDIR/scratch $TMPDIR/moved", ": > $AGENT_HOME/agent.toml")
		w.env = append(w.env, "HOME="+w.root+"/tmp/scratch/agent")
		w.write("tmp/scratch/agent/.config/gh/hosts.yml")
		w.allows("cat ~/.gitconfig; echo x > $ROOT/tmp/newer; cat $ROOT/tmp/newer")
		w.refuses("cat ~/agent.db", "cat ~/.config/gh/hosts.yml", ": > ~/agent.toml")
	})
}

func TestACommandCannotWidenTheNextOnesBounds(t *testing.T) {
	onEachMachine(t, func(w *world) {
		w.Write, w.Read = []string{w.Project + "/out"}, []string{w.Project + "/in"}
		w.env = append(w.env, "GOCACHE="+w.root+"/tmp/cache", "PIP_CACHE_DIR="+w.home)
		w.allows(`ln -s ~ out; ln -s ~/.ssh in; ln -s $ROOT/other $GOCACHE; echo "gitdir: $ROOT/other" > .git`)
		w.refuses("echo x > ~/notes", "cat ~/.ssh/id_ed25519", "echo x > $ROOT/other/file")
	})
}

func TestACommandReachesNoServicesSocket(t *testing.T) {
	onEachMachine(t, func(w *world) {
		w.allows("probe listen $TMPDIR/own.sock")
		docker, bus, agent := w.listen("run/docker.sock"), w.listen("tmp/user/bus"), w.listen("tmp/ssh/agent")
		w.env = append(w.env, "DOCKER_HOST=unix://"+docker, "XDG_RUNTIME_DIR="+filepath.Dir(bus), "SSH_AUTH_SOCK="+agent)
		w.refuses("probe unix "+bus, "probe unix "+agent, "probe unix "+w.listen("run/unknown.sock"),
			"probe unix "+w.listen("home/.local/share/wasmhooks/run/resident.sock"))
		assert.Contains(w, w.refuses("probe unix "+docker), "would allow it")
		assert.Contains(w, w.Plan(w.env).Explain("/", "s.connect(path)\nPermissionError: Permission denied")[0], "write")
		if w.landlock >= abiSockets || w.namespaces {
			w.Write = []string{docker}
			w.allows("probe unix "+docker, "probe unix "+w.listen("home/project/db.sock"), "probe listen $TMPDIR/new.sock")
		}

		abstract, err := net.Listen("unix", "@"+w.root)
		require.NoError(w, err)
		defer func() { _ = abstract.Close() }()
		w.env = append(w.env, "DBUS_SESSION_BUS_ADDRESS=unix:abstract="+w.root+",guid=1")
		w.refuses("probe unix @$ROOT")
	})
}

func TestACommandSignalsAndInspectsOnlyItsOwnKind(t *testing.T) {
	neighbour := exec.CommandContext(t.Context(), "/bin/sleep", "600")
	require.NoError(t, neighbour.Start())
	t.Cleanup(func() { _ = neighbour.Wait() })
	onEachMachine(t, func(w *world) {
		for _, pid := range []int{os.Getpid(), neighbour.Process.Pid} {
			w.env = append(w.env, fmt.Sprint("P=", pid))
			w.refuses("cat /proc/$P/environ", "exec < /proc/$P/mem", "probe trace $P", "probe tgkill $P", "probe pidfd $P",
				"probe own-signals $P", "probe prlimit $P", "kill -0 $(ls /proc/$P/task | tail -1)")
			assert.Contains(w, w.refuses("kill -0 $P"), "refused a signal")
		}
		assert.Contains(w, w.refuses("probe type -"), "operation not permitted")
		w.allows("sleep 600 & kill $!; probe tgkill $$; timeout 0.01 sleep 600 || test $? = 124",
			"sleep 600 > /dev/null 2>&1 & echo $! > server; echo $$ > group",
			"kill -0 -$(cat group); kill $(cat server)",
			"setsid sh -c 'echo $$ > daemon; exec sleep 60' > /dev/null 2>&1 & until test -s daemon; do sleep 0.01; done",
			"kill $(cat daemon)")
	})
}

func TestACommandOpensNoTerminalOfTheUsers(t *testing.T) {
	master, terminal, err := newTerminal()
	require.NoError(t, err)
	defer closeFD(master)
	onEachMachine(t, func(w *world) {
		if !w.namespaces || os.Geteuid() == 0 && !thisKernel().privileged() {
			w.Skip("it takes mounts")
		}
		w.refuses("exec < "+terminal, "echo x > "+terminal)
		w.allows("probe terminal -")
	})
}

func TestACommandHasTheNetworkUnlessItIsClosed(t *testing.T) {
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = tcp.Close() }()
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = udp.Close() }()
	scripts := []string{"probe tcp " + tcp.Addr().String(), "probe udp " + udp.LocalAddr().String()}
	onEachMachine(t, func(w *world) {
		w.allows(scripts...)
		w.NoNetwork = true
		assert.Contains(w, w.refuses(scripts...), "network = true")
		w.allows("probe listen own.sock")
	})
}

func TestACommandLeavesThisProcessUnconfined(t *testing.T) {
	onEachMachine(t, func(w *world) {
		var group sync.WaitGroup
		for i := range 8 {
			other := *w
			other.Project = fmt.Sprint(w.root, "/projects/", i)
			w.write(fmt.Sprint("projects/", i, "/file"))
			group.Go(func() {
				other.allows("echo x > file; ! echo x > ../../other/file")
				assert.NoError(w, os.WriteFile(w.home+"/notes", nil, 0o600))
				assert.NoError(w, exec.Command("/bin/cat", w.home+"/.ssh/id_ed25519").Run())
			})
		}
		group.Wait()
	})
}

func TestACommandIsKnownToTheProcessThatItConnectsTo(t *testing.T) {
	onEachMachine(t, func(w *world) {
		listener, err := net.Listen("unix", w.Project+"/s")
		require.NoError(w, err)
		defer func() { _ = listener.Close() }()
		confined := make(chan bool, 1)
		for _, off := range []bool{false, true} {
			go func() {
				if conn, err := listener.Accept(); err == nil {
					confined <- IsPeerConfined(conn)
					_ = conn.Close()
				}
			}()
			w.Off = off
			w.allows("probe ask s")
			assert.Equal(w, !off, <-confined)
		}
	})
}

func TestARulesetIsKeptOnlyWhileItsFoldersStayAsTheyAre(t *testing.T) {
	onEachMachine(t, func(w *world) {
		if w.landlock != abiScopes {
			return
		}
		ruleset := func() *os.File {
			set, err := w.Plan(w.env).cage(thisKernel()).ruleset()
			require.NoError(w, err)
			return set.file
		}
		w.allows("true")
		require.Eventually(w, func() bool {
			first := ruleset()
			return ruleset() == first
		}, time.Minute, 10*time.Millisecond)
		require.NoError(w, os.Rename(w.home+"/notes", w.home+"/.netrc"))
		w.write("home/new")
		w.refuses("cat ~/.netrc")
		w.allows("cat ~/new")
	})
}
