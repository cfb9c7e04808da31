package flow

import (
	"context"
	"reflect"

	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/refs"
)

// Task adds a task that needs no value. One that gives none returns struct{}.
func Task[T any](g *Graph, id string, fn func(context.Context) (T, error)) *Step[T] {
	return addFunc(g, id, fn == nil, func(ctx context.Context, _ arguments) (T, error) { return fn(ctx) })
}

// Then adds a task that waits for a value, and is given it.
func Then[A, T any](g *Graph, id string, a Value[A], fn func(context.Context, A) (T, error)) *Step[T] {
	return addFunc(g, id, fn == nil, func(ctx context.Context, in arguments) (T, error) {
		return fn(ctx, argument[A](in, 0))
	}, a)
}

// Then2 is [Then] for two values.
func Then2[A, B, T any](g *Graph, id string, a Value[A], b Value[B], fn func(context.Context, A, B) (T, error)) *Step[T] {
	return addFunc(g, id, fn == nil, func(ctx context.Context, in arguments) (T, error) {
		return fn(ctx, argument[A](in, 0), argument[B](in, 1))
	}, a, b)
}

// Then3 is [Then] for three values. For more, have one task put some of them in a struct.
func Then3[A, B, C, T any](
	g *Graph, id string, a Value[A], b Value[B], c Value[C], fn func(context.Context, A, B, C) (T, error),
) *Step[T] {
	return addFunc(g, id, fn == nil, func(ctx context.Context, in arguments) (T, error) {
		return fn(ctx, argument[A](in, 0), argument[B](in, 1), argument[C](in, 2))
	}, a, b, c)
}

// arguments are the values that a function is called with.
type arguments []reflect.Value

func argument[T any](in arguments, i int) T { return in[i].Interface().(T) }

func addFunc[T any](g *Graph, id string, isNil bool, call func(context.Context, arguments) (T, error), inputs ...Handle) *Step[T] {
	step := add[T](g, id)
	if isNil {
		g.fail(id, "has a nil function")
	}
	step.node.inputs = g.sourcesOf(id, inputs...)
	step.node.act = func(ctx context.Context, in arguments) (reflect.Value, error) {
		result, err := call(ctx, in)
		return reflect.ValueOf(&result).Elem(), err
	}
	return step
}

// Shell adds a task that runs a bash script in Options.Dir. Its value is what it prints, less the final newline.
// Values reach it as the variables of env, which may be nil, and never as code.
func Shell(g *Graph, id, script string, env map[string]Value[string]) *Step[string] {
	step := add[string](g, id)
	if script == "" {
		g.fail(id, "has an empty script")
	}
	step.node.script, step.node.variables = script, map[string]*source{}
	for _, name := range maputil.SortedKeys(env) {
		for _, from := range g.sourcesOf(id, env[name]) {
			step.node.variables[name] = from
		}
	}
	return step
}

// itemAxis is the one axis of a fan-out. No variable could have this name, so none is set.
const itemAxis = "go-item"

// Map does a task once for each item of a slice, in parallel, and gathers the results in the order of the items.
//
// each is called once, now, to add that task. Only it and its fallback may read item. In the run it becomes a task for each
// item, with its own retries, check and undo. That is named ID[ITEM] if the item is a word or a number, and otherwise
// by its first string and a hash.
func Map[I, T any](items Value[[]I], each func(item Value[I]) *Step[T]) Value[[]T] {
	if items == nil || items.source() == nil {
		panic("flow.Map is given a nil handle, and so has no graph; add the task that gives the slice first")
	}
	g := items.source().graph
	item, _ := newSource[I](g, refs.Ref{Root: "matrix", Name: itemAxis}, nil) // whatever gives the slice has reported its type
	step := each(handle[I]{item})
	if step == nil || step.node.result.graph != g || step.node.items != nil {
		g.fail(items.source().ref.Name, "has a Map whose function returns no new task of this graph")
		return handle[[]T]{}
	}
	n := step.node
	n.items, item.itemOf = items.source(), n
	gathered, _ := newSource[[]T](g, outputOf(n.id), n)
	return handle[[]T]{gathered}
}
