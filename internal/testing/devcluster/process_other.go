//go:build !linux

package devcluster

import (
	"os"
	"os/exec"
)

func confine(*exec.Cmd) {}

func signalServer(launcher *os.Process, signal os.Signal) error { return launcher.Signal(signal) }

func handOver(string) error { return nil }
