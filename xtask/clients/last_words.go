// Usage: bug|fix CHILD. Exits with 7 if it lost the child's stderr.
package main

import (
	"io"
	"log"
	"os"
	"os/exec"
)

func main() {
	child := exec.Command(os.Args[2])
	stderr, err := child.StderrPipe()
	if err != nil {
		log.Fatal(err)
	}
	if err := child.Start(); err != nil {
		log.Fatal(err)
	}
	var words []byte
	drained := make(chan struct{})
	go func() {
		words, _ = io.ReadAll(stderr)
		close(drained)
	}()
	if os.Args[1] == "fix" {
		<-drained
	}
	// Wait closes the pipe.
	_ = child.Wait()
	<-drained
	if len(words) == 0 {
		os.Exit(7)
	}
}
