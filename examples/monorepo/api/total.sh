# Prints the sum of its arguments, which are cents, as JSON.
total=0
for cents; do total=$((total + cents)); done
echo "{\"total\":$(price "$total")}"
