// Package cachetest starts a real shared cache for tests.
package cachetest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// Token is the only one with which a Server may be written.
const Token = "token-that-may-write"

// Server is nginx with WebDAV, on loopback. Anybody may read it.
type Server struct {
	URL string
	// Dir holds its objects.
	Dir string
}

// The location is the one that docs/cache.md gives.
const settings = `
daemon off; pid nginx.pid; error_log stderr;
user root; # any other user stays who it is
events {}
http {
	access_log off; log_not_found off;
	client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
	map "$request_method $http_authorization" $refused { "~^GET " 0; "PUT Bearer %s" 0; default 1; }
	server {
		listen %s;
		location /dagrun/ {
			root files;
			if ($refused) { return 403; }
			dav_methods PUT;
			client_max_body_size 0;
		}
	}
}`

// Nginx starts a server that lasts as long as the test, or skips the test.
func Nginx(t testing.TB) *Server {
	t.Helper()
	program, err := exec.LookPath("nginx")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/nginx"); err != nil {
			t.Skip("nginx is not installed; on Debian or Ubuntu, install nginx-light")
		}
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// nginx is handed a socket that is listening already, so no other process can take the port, and there is nothing to wait for.
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(err)
	defer listener.Close()
	socket, err := listener.File()
	check(err)
	defer socket.Close()

	root := t.TempDir()
	server := &Server{URL: fmt.Sprintf("http://%s/dagrun", listener.Addr()), Dir: filepath.Join(root, "files", "dagrun")}
	check(os.MkdirAll(server.Dir, 0o700))
	check(os.WriteFile(filepath.Join(root, "nginx.conf"), fmt.Appendf(nil, settings, Token, listener.Addr()), 0o600))
	command := exec.CommandContext(t.Context(), program, "-p", root, "-c", "nginx.conf", "-e", "stderr")
	command.Env, command.ExtraFiles, command.Stderr = []string{"NGINX=3;"}, []*os.File{socket}, t.Output()
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) } // so that it stops its worker
	check(command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // it has been told to stop
	return server
}

// Objects returns the paths of the objects whose names end in suffix.
func (s *Server) Objects(suffix string) []string {
	paths, _ := filepath.Glob(filepath.Join(s.Dir, "*"+suffix))
	return paths
}
