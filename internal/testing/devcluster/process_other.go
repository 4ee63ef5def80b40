//go:build !linux

package devcluster

import "os/exec"

func confine(*exec.Cmd) {}

func handOver(string) error { return nil }
