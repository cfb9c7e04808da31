package main

import (
	"flag"
	"log/slog"
	"os"
	"time"

	"example.com/dagrun/llm"
)

// modelFlags returns the model that the environment names, with the flags that every measurement shares.
func modelFlags(flags *flag.FlagSet) *llm.Config {
	config := llm.FromEnv()
	config.Temperature = flags.Float64("temperature", 0, "sampling temperature")
	flags.IntVar(&config.MaxReplyTokens, "reply-tokens", 1024, "limit on one reply; raise it for a reasoning model")
	flags.DurationVar(&config.Timeout, "timeout", 15*time.Minute, "limit on one request")
	flags.BoolFunc("v", "log each of the model's replies", func(string) error {
		config.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
		return nil
	})
	return &config
}
