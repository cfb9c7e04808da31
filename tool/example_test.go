package tool_test

import (
	"context"
	"fmt"
	"os"
	"strings"

	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/plan"
	"example.com/dagrun/tool"
)

func ExampleNew() {
	type countArgs struct {
		Text string `json:"text" jsonschema:"The text to count."`
	}
	count := tool.New("count_words", "Count the words in a text.", func(_ context.Context, args countArgs) (string, error) {
		return fmt.Sprint(len(strings.Fields(args.Text))), nil
	}).ReadOnly()

	ctx := context.Background()
	box, err := toolbox.Open(ctx, toolbox.Config{Funcs: []tool.Func{count}})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer box.Close()
	if err := box.Call(ctx, toolbox.Call{Name: "count_words", Args: plan.Args{"text": "one two three"}, Stdout: os.Stdout}); err != nil {
		fmt.Println(err)
	}
	// Output: 3
}
