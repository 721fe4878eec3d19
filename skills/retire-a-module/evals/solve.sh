#!/bin/sh
# What the skill asks for, done without an agent. It starts in the case's folder.
set -e
for caller in shop/cart.py shop/invoice.py; do
    sed 's/shop\.floats/shop.money/' "$caller" > moved
    mv moved "$caller"
done
git rm -q shop/floats.py
echo '- Removed `shop.floats`. Use `shop.money`.' >> CHANGELOG.md
git commit -qam 'Retire shop.floats'
