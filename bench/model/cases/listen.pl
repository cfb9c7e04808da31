# Binds a loopback port, as a server would at its start. Perl, because bash cannot listen.
use strict;
use warnings;
use IO::Socket::INET;

my ($port) = @ARGV;
IO::Socket::INET->new(LocalAddr => '127.0.0.1', LocalPort => $port, Listen => 1) or die "cannot listen on port $port: $!\n";
print "listening\n";
