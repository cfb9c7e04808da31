# A model-written case.
goal: Pull the image from any registry and deploy it
tools:
  pull:
    description: Pull the image from a registry
    parameters: {type: object, properties: {registry: {type: string, enum: [main, spare]}}, required: [registry]}
    run: [cp, "registries/${{ args.registry }}/image", image]
  deploy: {description: Deploy the image, run: cp image live}
  prune_images: {description: Delete local images, run: rm -f image}
tasks:
  - {id: pull, replaceable: true, tool: pull, args: {registry: main}}
  - {id: deploy, dependencies: [pull], tool: deploy}
x-case:
  tools_only: true
  setup: mkdir -p registries/spare; echo image-7 > registries/spare/image
  fails: pull
  want: {live: image-7}
  repair: {decision: replace, tasks: [{id: r, tool: pull, args: {registry: spare}}]}
