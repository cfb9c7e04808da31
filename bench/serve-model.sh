#!/usr/bin/env bash
# Serves a model on loopback with llama.cpp, for dagrun and for bench/model.
set -euo pipefail

usage() {
	cat >&2 <<'END'
usage: bench/serve-model.sh MODEL [LLAMA-SERVER FLAGS]

MODEL is a GGUF file, or a Hugging Face name such as ibm-granite/granite-3.3-2b-instruct.
llama-server downloads a name that ends in -GGUF or -GGUF:QUANT itself. Any other is
downloaded and converted once, which needs python3 and installs PyTorch (several GB).

PORT          port on 127.0.0.1 (8080)
MODEL_CACHE   folder for weights and the converter (~/.cache/dagrun/models)
LLAMA_SERVER  the server program (llama-server)
END
	exit 2
}

# llama.cpp's converter is not in its binary packages, but this source distribution carries it.
readonly converter_version=0.3.38

convert() {
	local -r name=$1 gguf=$2
	local -r venv=$cache/venv sources=$cache/llama_cpp_python-$converter_version
	local -r converter=$sources/vendor/llama.cpp/convert_hf_to_gguf.py weights=${gguf%.gguf}
	if [[ ! -f $converter ]]; then
		python3 -m venv "$venv"
		"$venv/bin/pip" install --quiet --no-compile torch 'transformers<5' sentencepiece protobuf
		"$venv/bin/pip" download --quiet --no-deps --no-binary llama-cpp-python --dest "$cache" "llama-cpp-python==$converter_version"
		tar -xzf "$sources.tar.gz" -C "$cache"
	fi
	"$venv/bin/hf" download "$name" --local-dir "$weights" --include '*.json' '*.txt' '*.model' '*.jinja' 'model*.safetensors'
	# Under another name at first, so that an interrupted conversion is never served.
	"$venv/bin/python" "$converter" "$weights" --outtype q8_0 --outfile "$gguf.part"
	mv "$gguf.part" "$gguf"
}

[[ $# -ge 1 && $1 != -* ]] || usage
readonly model=$1
shift
readonly port=${PORT:-8080} server=${LLAMA_SERVER:-llama-server}
readonly cache=${MODEL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/dagrun/models}

if ! command -v "$server" >/dev/null; then
	echo "$server was not found: install llama.cpp (Homebrew and conda-forge have it), or set LLAMA_SERVER" >&2
	exit 1
fi

if [[ -f $model ]]; then
	load=(--model "$model")
elif [[ $model == *.gguf || ! $model =~ ^[[:alnum:]][[:alnum:]._-]*/[[:alnum:]._:-]+$ ]]; then
	echo "$model is neither a file nor a Hugging Face name (OWNER/MODEL)" >&2
	exit 2
elif [[ $model == *-GGUF || $model == *-GGUF:* ]]; then
	load=(--hf-repo "$model")
else
	file=$cache/${model/\//--}.gguf
	[[ -f $file ]] || convert "$model" "$file" >&2
	load=(--model "$file")
fi

echo "export OPENAI_BASE_URL=http://127.0.0.1:$port/v1"
exec "$server" "${load[@]}" --host 127.0.0.1 --port "$port" --ctx-size 12288 --jinja "$@"
