package main

import (
	"flag"
	"time"

	"example.com/dagrun/llm"
)

// modelFlags returns the model that the environment names, with the flags that every measurement shares.
func modelFlags(flags *flag.FlagSet) *llm.Config {
	config := llm.FromEnv()
	config.Temperature = flags.Float64("temperature", 0, "sampling temperature")
	flags.IntVar(&config.MaxReplyTokens, "reply-tokens", 1024, "limit on one reply; raise it for a reasoning model")
	flags.DurationVar(&config.Timeout, "timeout", 15*time.Minute, "limit on one request")
	return &config
}
