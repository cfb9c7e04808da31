package extras

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
)

const maxExpressionBytes = 16 << 10

type calculateArgs struct {
	Expression string `json:"expression" jsonschema:"Such as (17.5 + 4) * 2 ^ 3. It may use + - * / % ^, comparisons, pi, e, and abs, ceil, floor, round, min, max, sum, mean, median, sqrt, pow, exp, ln, log10, log2, sin, cos, tan."`
}

func calculate(_ context.Context, args calculateArgs) (string, error) {
	if len(args.Expression) > maxExpressionBytes {
		return "", fmt.Errorf("the expression is longer than %d bytes; split it", maxExpressionBytes)
	}
	names := map[string]any{
		"pi": math.Pi, "e": math.E, "sqrt": math.Sqrt, "pow": math.Pow, "mod": math.Mod, "exp": math.Exp,
		"ln": math.Log, "log10": math.Log10, "log2": math.Log2, "sin": math.Sin, "cos": math.Cos, "tan": math.Tan,
	}
	var only arithmetic
	// Without the optimizer, compiling evaluates nothing.
	program, err := expr.Compile(args.Expression, expr.Env(names), expr.Patch(&only), expr.Optimize(false))
	if only.err != nil {
		return "", only.err
	}
	if err != nil {
		return "", err
	}
	result, err := expr.Run(program, names)
	if err != nil {
		return "", err
	}
	// A large result is shown as approximate. Any other would pass for exact.
	if n, _ := result.(float64); only.rounded != 0 && math.Abs(n) < 1<<53 {
		return "", fmt.Errorf("%d would be rounded; write it as %[1]d.0 to accept that, or use a command such as bc", only.rounded)
	}
	switch result := result.(type) {
	case float64:
		return formatNumber(result)
	case bool, int:
		return fmt.Sprint(result), nil
	}
	return "", errors.New("the expression does not give a number")
}

// formatNumber shows only the digits that can be trusted, so that 0.1 + 0.2 is 0.3.
func formatNumber(n float64) (string, error) {
	switch {
	case math.IsNaN(n) || math.IsInf(n, 0):
		return "", errors.New("the result is not a finite number; look for a division by zero, or a value out of range")
	case n == math.Trunc(n) && math.Abs(n) < 1<<53:
		return strconv.FormatInt(int64(n), 10), nil
	}
	return strconv.FormatFloat(n, 'g', 15, 64), nil
}

// arithmetic refuses loops, variables and text, so that the work is bounded by the length of
// the expression. It makes every number a float, because integers would overflow unnoticed.
type arithmetic struct {
	err     error
	rounded int // a whole number in the expression that no float holds
}

func (a *arithmetic) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.FloatNode, *ast.BoolNode, *ast.IdentifierNode, *ast.UnaryNode, *ast.CallNode, *ast.ArrayNode, *ast.ConditionalNode:
		return
	case *ast.IntegerNode:
		if _, accuracy := big.NewInt(int64(n.Value)).Float64(); accuracy != big.Exact {
			a.rounded = n.Value
		}
		ast.Patch(node, &ast.FloatNode{Value: float64(n.Value)})
		return
	case *ast.BinaryNode:
		if n.Operator == "%" {
			ast.Patch(node, &ast.CallNode{Callee: &ast.IdentifierNode{Value: "mod"}, Arguments: []ast.Node{n.Left, n.Right}})
		}
		if n.Operator != ".." {
			return
		}
	case *ast.BuiltinNode:
		switch n.Name {
		case "abs", "ceil", "floor", "round", "min", "max", "sum", "mean", "median":
			return
		}
	}
	if a.err == nil {
		a.err = fmt.Errorf("%s is not arithmetic; use numbers, operators and the listed functions", *node)
	}
}
