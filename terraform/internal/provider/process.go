package provider

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const commandVariable = "NODE_ROLLOUT_COMMAND"

// findCommand prefers the package that is installed beside the configuration, or in a folder above it.
func findCommand() (string, error) {
	if command := os.Getenv(commandVariable); command != "" {
		return command, nil
	}
	folder, err := os.Getwd()
	for isBelowRoot := err == nil; isBelowRoot; folder = filepath.Dir(folder) {
		if command, err := exec.LookPath(filepath.Join(folder, "node_modules", ".bin", "node-rollout")); err == nil {
			return command, nil
		}
		isBelowRoot = folder != filepath.Dir(folder)
	}
	return exec.LookPath("node-rollout")
}

func installError(problem string) error {
	return fmt.Errorf("%s\n\nThis provider needs Node.js and version %s of the package pulumi-node-rollout. "+
		"Install that with \"npm install\" beside the configuration, or set %s to the path of its node-rollout command",
		problem, generated.Release.Version, commandVariable)
}

// tail keeps the end of what the process prints as errors.
type tail struct{ text []byte }

func (t *tail) Write(text []byte) (int, error) {
	t.text = append(t.text, text...)
	t.text = t.text[max(0, len(t.text)-4000):]
	return len(text), nil
}

// startClient starts the package's process, which cleans up and ends when its standard input closes.
func startClient() (*client, error) {
	command, err := findCommand()
	if err != nil {
		return nil, installError("There is no node-rollout command in node_modules/.bin or on PATH.")
	}
	process, stderr := exec.Command(command, "terraform-provider"), &tail{}
	process.Stderr, process.WaitDelay = stderr, time.Second
	// Ctrl-C must reach a rollout as Terraform's request to stop, and not as a signal that fails its hooks.
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, inErr := process.StdinPipe()
	stdout, outErr := process.StdoutPipe()
	if err := errors.Join(inErr, outErr, process.Start()); err != nil {
		return nil, installError(fmt.Sprintf("%s cannot be started: %v.", command, err))
	}
	stop := func(readErr error) string {
		ending := "has ended"
		if err := errors.Join(stdin.Close(), process.Wait()); !errors.Is(readErr, io.EOF) {
			ending = fmt.Sprintf("was stopped, as its standard output has something other than its messages (%v)", readErr)
		} else if err != nil {
			ending = fmt.Sprintf("has ended (%v)", err)
		}
		return strings.TrimSpace(fmt.Sprintf("%s %s.\n%s", command, ending, bytes.TrimSpace(stderr.text)))
	}
	lines := json.NewDecoder(stdout)
	var found release
	if err := lines.Decode(&found); err != nil {
		return nil, installError(stop(err))
	}
	if found != generated.Release {
		stop(io.EOF)
		if found.Version == generated.Release.Version {
			return nil, installError(command + " is of another build than this provider. Build both from one source.")
		}
		return nil, installError(fmt.Sprintf("%s has version %s.", command, found.Version))
	}
	return newClient(json.NewEncoder(stdin), lines, stop), nil
}
