// Usage: MILLISECONDS CHILD. Exits with 7 if the child timed out, and prints the seconds that passed.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"
)

func main() {
	limit, err := time.ParseDuration(os.Args[1] + "ms")
	if err != nil {
		log.Fatal(err)
	}
	started := time.Now()
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	err = exec.CommandContext(ctx, os.Args[2]).Run()
	fmt.Println(int(time.Since(started).Seconds()))
	if ctx.Err() != nil {
		os.Exit(7)
	}
	if err != nil {
		log.Fatal(err)
	}
}
