package main

import (
	"bufio"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
)

// startEngine runs the repository's throwaway engine, so it works only inside a clone.
// The engine stops when its input ends, which also happens if this process is killed.
func startEngine(ctx context.Context) (url string, stop func(), _ error) {
	const devengine = "github.com/createonce/createonce/internal/testing/devengine"
	cmd := exec.CommandContext(ctx, "go", "run", devengine, "-port", "0", "-until-eof", "-or-stand-in")
	cmd.Stderr = os.Stdout
	input, err := cmd.StdinPipe()
	if err != nil {
		return "", nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return "", nil, err
	}
	err = cmd.Start()
	if err != nil {
		return "", nil, err
	}
	line, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		_ = cmd.Wait() // it has printed its own reason
		return "", nil, errors.New("no engine started; name one with -url")
	}
	stop = func() {
		_ = input.Close()
		_ = cmd.Wait()
	}
	return strings.TrimSpace(line), stop, nil
}
