from .source_counts import SourceCounts as SourceCounts
