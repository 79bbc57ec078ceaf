from ruleweir.records.decoder import Decoder as Reader

__all__ = ["Reader"]
