# Research over local files: three model steps read the incident notes in parallel,
# a fourth writes a report, and the plan saves and checks it. It needs a model (docs/models.md).
#
#   dagrun exec examples/research/plan.yaml --agent
#
# Or, in this folder, let the model write the plan too, with the same tools:
#
#   dagrun run --tools plan.yaml "Write out/report.md: what caused the outages in incidents/, and what is still to do?"
version: 1
goal: Report on the outages that the notes in incidents/ describe
builtins: [list_files, read_file, search, calculate, write_file]
tasks:
  - {id: notes, tool: list_files, args: {path: incidents}}
  - {id: durations, tool: search, args: {path: incidents, pattern: "^Minutes down"}}

  - id: causes
    dependencies: [notes]
    prompt: Read each note, and give the cause of each outage in one line. Say which causes repeat.
  - id: downtime
    dependencies: [durations]
    prompt: Add up the minutes down with the calculate tool, and name the longest outage.
  - id: open-actions
    after: [durations] # a step may not call a tool that an unfinished task of yours calls
    prompt: Search incidents/ for the lines that start with TODO, and list them.

  - id: report
    dependencies: [causes, downtime, open-actions]
    prompt: Write a short report in Markdown, with the headings Causes, Downtime and Open actions. Give the report itself as your output.
    expect: A report with those three headings

  # By the same rule, no step can write a file: only this task does.
  - id: save
    tool: write_file
    args: {path: out/report.md, content: "${{ tasks.report.output }}"}
    check: grep -qi downtime out/report.md
