image: sandbox.invalid/shell:1
