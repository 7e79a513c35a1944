"""Gives a case's people other names, so that a model learns nothing from who has which."""
# ruff: noqa: SIM905

import random
import re
from collections.abc import Sequence

# None is a common word or a well-known place, and none is in the evaluation of fairness.
GIVEN_NAMES = """
    Aaliyah Aarav Abdi Abdullah Abebe Abena Adaeze Adebayo Aditya Agnieszka Ahmad Ahmed Aigerim Aiko Aisha Akira Akosua
    Alejandro Alex Ali Alice Alinta Amara Amina Amir Amy Ana Ananya Anass Andrea Andrzej Anh Anil Anita Anna Aoife Arash
    Arjun Aroha Asha Astrid Ayesha Ayumi Azadeh Babatunde Baraka Batbayar Beatriz Ben Bich Bilal Björn Bogdan Bongani
    Boris Camila Carla Carlos Carmen Chaim Chidi Chinonso Chipo Chloe Chris Ciarán Claire Clara Cuauhtémoc Dalia Dan
    Dana Daniel Darnell Dave David Deepika Deshawn Dewi Diego Dilnoza Dimitra Dmitri Efua Elena Eleni Elif Emeka Emily
    Emma Enrique Eszter Ewa Farah Farid Fatima Fatou Femi Fernanda Finn Folasade François Freya Giorgos Giovanni Giulia
    Goran Greg Guadalupe Gurpreet Habib Hamza Hana Hannah Hardik Haruto Hassan Helen Hemi Hiroshi Hussein Ibrahim Idris
    Ifeoma Ikram Imani Imran Ines Ingrid Ioana Irina Isabel Ivan Jamal James Jamie Jane Javier Jelena Jen Jiwoo Joanna
    Jonas Jorge João Juan Julia Kamal Kamau Karen Karim Katarzyna Kate Kavya Keisha Kenji Kerubo Khadija Khalid Kofi
    Kunal Kwame Lakshmi Lars Latoya Laura Layla Leah Leila Leilani Lena Leo Lerato Liam Linh Lisa Lucas Lucía Luis
    Magnus Mahmoud Makena Malik Mamadou Manpreet Marco Marcus Maria Mariam Marta Mateo Maya Mbali Mehmet Mei Mia Michael
    Miguel Mike Minh Minjun Miriam Moshe Muhammad Mustafa Nadia Naledi Naomi Nasser Ngozi Niamh Nikolai Nina Nkechi Noah
    Noor Nora Nurul Odile Olga Olivia Oluwaseun Omar Osama Owen Pablo Parisa Paul Pedro Peter Phuc Piotr Pooja Pornthip
    Priya Putri Quang Rachel Rafael Rahul Raj Rajesh Rashid Ravi Reza Rhys Rivka Rosa Rustam Sakura Salma Sam Samir
    Sanjay Sara Sarah Seamus Sergei Shanice Shirin Shlomo Simon Siobhan Sione Sipho Siti Sofia Somchai Sophie Sunita
    Svetlana Tamika Tariq Tendai Tenzin Thabo Thandiwe Theo Thiago Tom Tomás Tuan Tyrone Umar Usha Valentina Vikram
    Wanjiru Wei Wiremu Xiomara Yael Yasmin Yetunde Yosef Yuki Yusuf Zainab Zeynep Zoe Zoltán Zsófia Zuri
""".split()
SURNAMES = """
    Abdullayev Abubakar Achebe Adeyemi Afolabi Ahmadi Akhtar Alvarez Amoah Andersson Aquino Asante Aydin Babcock Balogun
    Banda Banerjee Bautista Begay Begum Bekele Bennett Bianchi Boateng Brandt Brennan Castillo Chatterjee Chaudhry Chen
    Choi Chowdhury Cohen Costa Cruz Cummings Delgado Demir Desai Dhillon Diallo Diaz Dikshit Diop Dlamini Doyle Dubois
    Evans Eze Fernando Ferreira Fischer Friedman Fukuda Garcia Ghosh Goldberg Gomez Gonzalez Gunawardena Gupta Gurung
    Haddad Hakimi Hancock Hansen Hashemi Horvath Hossain Hosseini Huang Huynh Iqbal Ivanov Iyer Jankowski Jensen Johnson
    Kang Kapoor Karimov Katz Kaur Keita Khan Khoury Khumalo Kim Kipkemboi Kobayashi Kovac Kowalski Kumar Kuznetsov
    Larsen Lee Lefebvre Lindqvist Lipschitz Liu Lopez Mahlangu Mamani Mansour Martinez Matsumoto Mbeki Mendoza Mensah
    Mizrahi Morales Moreau Moyo Murphy Mutua Mwangi Müller Nair Nakamura Ndlovu Ngata Nguyen Njoroge Novak Nowak Nwosu
    Obi Ochieng Odhiambo Okeke Okonkwo Okoro Oliveira Olsen Ortiz Osei Otieno Owusu Papadopoulos Patel Pereira Perez
    Petrosyan Petrov Pham Popescu Quispe Qureshi Rahman Raman Ramirez Rao Reddy Reyes Rivera Rodriguez Rossi Ruiz Saleh
    Sanchez Santos Sato Schmidt Shah Shapiro Sharma Shevchenko Shittu Shrestha Silva Singh Sokolov Suleiman Suzuki
    Takahashi Tanaka Taylor Tesfaye Thompson Torres Tran Traoré Tuiasosopo Vargas Virtanen Volkov Walsh Wang Warsame
    Watanabe Weber Whitfield Wijaya Williams Wilson Wong Wójcik Yamamoto Yamashita Yang Yazzie Yilmaz Zhang Zhao Öztürk
""".split()

_KIND = dict.fromkeys(GIVEN_NAMES, GIVEN_NAMES) | dict.fromkeys(SURNAMES, SURNAMES)
_CAPITALISED = re.compile("[A-ZÖ][a-zß-ž]+")
# A word ends at a digit, an underscore or a capital, so a name is also found in an address or an identifier.
_WORD = re.compile("[A-ZÖ]?[a-zß-ž]+|[A-ZÀ-Þ]+(?![a-zß-ž])")


def another_person(texts: Sequence[str], rng: random.Random) -> list[str]:
    """The texts of one case, with a random name in place of each name of the lists above.

    A name counts if some text writes it with a capital. It is then replaced in all of them, also in lower or upper
    case. Different names stay different, so a reply that has the wrong name still has it.
    """
    whole = "\n".join(texts)
    found = _KIND.keys() & _CAPITALISED.findall(whole)
    if not found:
        return list(texts)
    taken = whole.lower()
    swaps: dict[str, str] = {}
    for name in sorted(found):
        others = rng.sample(_KIND[name], 8)
        other = next((other for other in others if other.lower() not in taken), name)
        taken += f" {other.lower()}"
        swaps |= {name: other, name.lower(): other.lower(), name.upper(): other.upper()}
    return [_WORD.sub(lambda word: swaps.get(word[0], word[0]), text) for text in texts]
