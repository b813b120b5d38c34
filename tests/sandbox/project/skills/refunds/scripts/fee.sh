echo "fee $1" > fee.txt; cat "$(dirname "$0")/../refs/policy.md"
