\name{progress}
\alias{progress}
\alias{pykir.progress}
\title{Progress of long work}
\description{
Work that takes over a second shows how far it has come, on one line of the console. In a script or
a knitted document it writes a line to standard error after ten seconds, and then ever more rarely.

\code{options(pykir.progress = FALSE)} silences it.
}
