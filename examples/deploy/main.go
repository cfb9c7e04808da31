// Command service is what the plan deploys, and its client.
//
//	service serve FILE VERSION MODE   answer with VERSION, at the address written to FILE, while FILE exists
//	service get FILE                  print the answer, and fail unless it is healthy
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"
)

const lifetime = 10 * time.Minute

func main() {
	log.SetFlags(0)
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 4 && args[0] == "serve":
		err = serve(args[1], args[2], args[3] == "healthy")
	case len(args) == 2 && args[0] == "get":
		err = get(args[1])
	default:
		log.Fatal("usage: service serve FILE VERSION MODE | service get FILE")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(file, version string, healthy bool) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	// The file must be there already: if it is not, the service was stopped before it began.
	address, err := os.OpenFile(file, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer address.Close()
	if _, err := fmt.Fprintf(address, "http://%s", listener.Addr()); err != nil {
		return err
	}
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !healthy {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprintln(w, version)
	}))
	for end := time.Now().Add(lifetime); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
		if _, err := os.Stat(file); err != nil {
			break
		}
	}
	return nil
}

func get(file string) error {
	url, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if len(url) == 0 {
		return fmt.Errorf("%s is not listening yet", file)
	}
	response, err := http.Get(string(url))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}
