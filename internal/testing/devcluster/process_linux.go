package devcluster

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// nobody runs the server when we are root, which it refuses to be.
const nobody = 65534

// confine makes the server die with this process, even if that is killed.
func confine(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
}

// signalServer signals the launcher's whole group, because Elasticsearch 8 runs its server as a child of it.
func signalServer(launcher *os.Process, signal os.Signal) error {
	return syscall.Kill(-launcher.Pid, signal.(syscall.Signal))
}

func handOver(dir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, nobody, nobody)
	})
}
