"""The UI's screens, and what they are made of.

home, form, run, play   the screens: studies and runs; settings; a run's views; an agent at play
page, dialogs           what all of them share; questions and help on top of one
widgets                 lines that are cheap to redraw, and a filter that leaves only ASCII
runs, listing           the runs that the UI has started; what it says of each run on disk
room                    the room, as text
"""
