"""Reading back what a plot holds."""

import numpy as np
from matplotlib.text import Text


def axes_of(plot):
    return plot.get_viz("figure").axes


def drawn(axes, label):
    """The x and y of the lines and dots with this label. ArviZ may make an artist for each dot."""
    points = [
        artist.get_xydata() if artist in axes.lines else artist.get_offsets()
        for artist in labelled(axes, label)
    ]
    return np.asarray(np.concatenate(points), float).T


def labelled(axes, label):
    artists = (*axes.lines, *axes.collections)
    return [artist for artist in artists if artist.get_label().startswith(label)]


def bars(outline):
    """The middle and the height of each bar of a histogram that is drawn as one outline."""
    x, y = outline.get_path().vertices.T
    tops = (np.diff(x) > 0) & (y[1:] > 0)
    return (x[:-1] + x[1:])[tops] / 2, y[1:][tops]


def words(plot):
    figure = plot.get_viz("figure")
    return " ".join(text.get_text() for text in figure.findobj(Text)).replace("\n", " ")
